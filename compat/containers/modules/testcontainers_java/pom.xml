<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>ottla.compat</groupId>
  <artifactId>testcontainers-module</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.testcontainers</groupId>
      <artifactId>testcontainers-kafka</artifactId>
      <version>2.0.5</version>
    </dependency>
  </dependencies>
</project>
